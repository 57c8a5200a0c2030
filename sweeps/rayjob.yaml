# The full study on Kubernetes, with the KubeRay operator (1.6 or later, for token authentication).
# Build the image with --build-arg 'EXTRA=ray[default]', push it, name it below, and
#   kubectl apply -f sweeps/rayjob.yaml
# The study is in the volume, and a retry resumes it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tunnelmap-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tunnelmap-phase
spec:
  entrypoint: python -m src.sweep +grid=phase cluster.address=auto out=/runs/phase
  shutdownAfterJobFinishes: true
  backoffLimit: 3
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay starts the job once all `replicas` run, so it starts with one and grows as trials wait.
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext: &user {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: head
              image: &image tunnelmap:latest
              resources:
                limits: {cpu: "2", memory: 6Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: tunnelmap-runs}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            containers:
              - name: worker
                image: *image
                resources:
                  # With the CUDA image, add nvidia.com/gpu: 1.
                  limits: {cpu: "4", memory: 6Gi}
