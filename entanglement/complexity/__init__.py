"""Sample complexity: how many samples a target accuracy takes, and what drives that number."""
