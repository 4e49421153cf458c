"""The ways out that refusals of other people's codes offer."""

OTHER_LIBRARY = "Convert it with the library that wrote it, or start from the original weights"
BARE_CODES = "If the codes themselves are the values, add --bare-codes"
GIVE_FOLDER = "For one file of a model, give its folder"
