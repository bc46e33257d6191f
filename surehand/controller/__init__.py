"""The control loop: assess the belief, ask the gate, call a tool."""
