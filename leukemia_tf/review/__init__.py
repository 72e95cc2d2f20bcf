"""`review`: a local page on which a person confirms and corrects the labels of cells."""
