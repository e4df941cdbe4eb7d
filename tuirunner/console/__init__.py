"""The Textual console. It holds no scheduling logic and no SQL.

Imports go one way: `app`, `main_screen`, `views`, `dialogs`, `widgets`, `data`, and last the
modules that turn values into styled text (such as `words`, `look` and `lines`).
"""
