"""What `ray job submit` runs, and the script that submits a quarterly rebuild."""
