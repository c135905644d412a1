# Two machines of eight GPUs, which must share the file system of --output_dir. Untested on real nodes.
# Run on each: accelerate launch --config_file this.yaml --machine_rank RANK --main_process_ip ADDRESS_OF_RANK_0 ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: bf16
use_cpu: false
