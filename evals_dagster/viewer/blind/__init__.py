"""The pages on which people rate pairs and label answers, blind. They have an address of their own."""
