"""Opens what earlier releases stored. No code outside this package knows that earlier formats exist.

Format 1 and format 2 recorded nothing of which defaults they used, so what they made is recognised by its values.
"""
