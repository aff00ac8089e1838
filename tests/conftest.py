import os

from card import mirror_if_wanted

# Tests compile for real, and leave the user's cache alone. Commands that they start inherit this.
os.environ["PLAIT_CACHE"] = "off"
mirror_if_wanted()
