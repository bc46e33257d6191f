"""The messages between arms, the link that carries them, and the mailbox that makes it reliable."""
