"""How many bytes each session, column and table takes, and how many a job would leave."""
