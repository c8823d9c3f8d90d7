"""The loops that learn and predict, their state, and the maintenance between rows."""
