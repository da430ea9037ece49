"""How long the parts of a build took, as its log or its build tool recorded it."""
