"""From files to labels and a report: the one implementation behind the command and the web service."""
