"""Prints what each function held at the peak of a memray capture, as folded stacks of one frame."""
import importlib
import sys

reader = importlib.import_module("memray").FileReader(sys.argv[1])
for record in reader.get_high_watermark_allocation_records():
    for function, _file, _line in record.stack_trace(1):
        print(function, record.size)
