"""Everything that touches Redis: key names, connections, commands and scripts.

What applications reach through the client is written once, as coroutines. What only a worker does simply blocks.
"""
