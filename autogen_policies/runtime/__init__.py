"""What the classic guard and the AgentChat guard share."""
