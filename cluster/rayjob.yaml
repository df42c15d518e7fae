# kubectl apply -f cluster/rayjob.yaml
# One search on a cluster of its own, which grows from no GPU workers and is removed at the end.
# Fill in the values in capitals. The service account gives access to the bucket.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: lens-grid
spec:
  entrypoint: parfocal run lens_grid --out s3://BUCKET/lens --tracking http://mlflow:5000
  backoffLimit: 3 # If the head is lost, a new cluster goes on from the journal.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0" # It runs the driver, and no trials.
      template:
        spec:
          serviceAccountName: parfocal
          restartPolicy: Never
          securityContext: {runAsNonRoot: true}
          containers:
            - name: head
              image: REGISTRY/parfocal:0.2.0
              securityContext: {allowPrivilegeEscalation: false}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: parfocal
            restartPolicy: Never
            securityContext: {runAsNonRoot: true}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: REGISTRY/parfocal:0.2.0
                securityContext: {allowPrivilegeEscalation: false}
                resources:
                  requests: {cpu: "14", memory: 48Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "14", memory: 48Gi, nvidia.com/gpu: "1"}
