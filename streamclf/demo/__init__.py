"""What `streamclf demo` needs beside the product: a throwaway Redis, and a sample.

The sample's support tickets are invented. A language model wrote and labelled them, so they measure nothing.
"""

from pathlib import Path

SAMPLE = Path(__file__).with_name("model_labelled_tickets.csv")

# Requests with no label, that two teams could each claim: work for the review queue.
DOUBTFUL = (
    "I was charged for a parcel that never arrived",
    "The app crashes when I try to log in",
    "The courier broke my lamp",
    "The payment page shows an error",
    "My refund went to an old card",
    "Please stop billing me and close my account",
    "付款的时候页面报错了",
    "快递送来的东西是坏的",
    "登录的时候应用闪退",
    "退款退到哪张银行卡",
)
