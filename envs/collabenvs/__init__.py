"""The games that ship with collabtrain. They use only its public API."""
