"""Making the rows that training learns from: starts, groups, rewards, credit and partners."""
