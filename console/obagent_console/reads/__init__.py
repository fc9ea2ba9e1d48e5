"""The queries behind the pages and the API. They return rows, and know nothing of markup."""
