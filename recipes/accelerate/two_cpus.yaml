# Two processes on one machine without a GPU.
# MULTI_GPU is no slip: it is the only type for which Accelerate starts the processes itself. With no GPU they
# train on the CPU, over gloo. MULTI_CPU would start one process unless MPI is set up.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
main_process_port: 29532
mixed_precision: "no"
use_cpu: false
