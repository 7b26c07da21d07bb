"""Our own OPC UA server, from which SCADA or MES reads the results."""
