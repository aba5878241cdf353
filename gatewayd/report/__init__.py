"""`scan --report`: the traffic is counted in timeline.py, drawn by chart.py, and explained by page.py."""
