# ray up cluster/aws.yaml
# A small head, and up to eight spot GPU workers that exist only while trials wait for them.
# Fill in the values in capitals. The nodes have no public address, so run `ray up` and
# `ray dashboard` from inside the VPC or over its VPN.
cluster_name: parfocal
max_workers: 8
upscaling_speed: 4.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/parfocal:0.2.0
  container_name: parfocal
  pull_before_run: true

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # It runs the driver, and no trials.
    node_config:
      InstanceType: m6i.xlarge
      ImageId: AMI-WITH-DOCKER-AND-THE-NVIDIA-DRIVER
      # Without a group of yours, the launcher makes one that opens SSH to everyone.
      SecurityGroupIds: [GROUP-THAT-ADMITS-ONLY-ITSELF-AND-YOU]
      SubnetIds: [PRIVATE-SUBNET]
      IamInstanceProfile: {Name: PROFILE-FOR-THE-BUCKET-AND-FOR-STARTING-WORKERS}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16, GPU: 1} # Each trial that is packed onto the GPU needs a CPU too.
    node_config:
      InstanceType: g6.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: AMI-WITH-DOCKER-AND-THE-NVIDIA-DRIVER
      SecurityGroupIds: [GROUP-THAT-ADMITS-ONLY-ITSELF-AND-YOU]
      SubnetIds: [PRIVATE-SUBNET]
      IamInstanceProfile: {Name: PROFILE-FOR-THE-BUCKET}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, Encrypted: true}

# Make the token once, with `ray get-auth-token --generate`.
file_mounts:
  /home/ray/.ray/auth_token: ~/.ray/auth_token

setup_commands: [] # The image has everything.
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    RAY_AUTH_MODE=token RAY_enable_autoscaler_v2=1 ray start --head --port=6379
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
