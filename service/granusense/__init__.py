"""Real-time soft sensor for fluid-bed granulation."""
