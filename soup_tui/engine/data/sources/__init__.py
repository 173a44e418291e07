"""From the names that a user gives to indexed records.

A local JSON file is indexed where it lies. Anything else is turned into JSON in the cache as it is read.
"""
