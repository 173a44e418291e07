"""How engine values read as styled text. The app and the commands both draw what is built here."""
