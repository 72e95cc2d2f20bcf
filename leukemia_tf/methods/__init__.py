"""The method contract, its implementations, and the decision stage."""
