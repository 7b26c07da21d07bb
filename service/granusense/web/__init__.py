"""HTTP: REST, WebSocket, metrics and health."""
