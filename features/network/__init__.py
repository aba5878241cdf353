"""What is particular to IP traffic: flows, logins, address bindings and what each device usually does."""
