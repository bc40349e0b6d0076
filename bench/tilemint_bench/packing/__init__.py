"""Obtains the peers and packs them, for bench/get-peers."""
