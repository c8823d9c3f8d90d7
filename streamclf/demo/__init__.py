"""What `streamclf demo` needs beside the product: a throwaway Redis, and a sample.

The sample's support tickets are invented. A language model wrote and labelled them, so they measure nothing.
"""

from pathlib import Path

SAMPLE = Path(__file__).with_name("model_labelled_tickets.csv")
