"""The command and the web service, and the job and report that they share."""
