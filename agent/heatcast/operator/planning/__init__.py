"""Works out feeders' energies, peaks and headroom. It gives no verdict."""
