"""Row blocks over every container, and the threads that work through them."""
