"""Works out load by temperature and hour, and the peaks and the week that follow."""
