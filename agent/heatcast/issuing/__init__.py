"""From a pump's stored hours to its forecast message."""
