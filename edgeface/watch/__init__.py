"""The camera appliance: sources -> the tracker -> outputs, joined by `service`."""
