"""Claims jobs, and supervises the processes that train them."""
