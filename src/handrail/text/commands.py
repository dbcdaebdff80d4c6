"""What several commands say."""

from handrail.core.language import tr_later

NO_CHANGES = tr_later("No turn has changes to show in this folder.")
NOTHING_SAID = tr_later("Nothing has been said yet.")
