"""Where alerts are delivered: a search index, and chat, mail, webhooks and syslog."""
