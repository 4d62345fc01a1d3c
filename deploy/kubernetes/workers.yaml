# Each worker has a Docker engine of its own, in a privileged sidecar. Give these pods nodes that run nothing else.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: gauntlet-worker}}
  template:
    metadata: {labels: {app: gauntlet-worker}}
    spec:
      automountServiceAccountToken: false
      # On SIGTERM the worker finishes its running attempts, so allow time for the longest one.
      terminationGracePeriodSeconds: 1800
      initContainers:
        # The engine is a sidecar (Kubernetes 1.29 and later), so it keeps running until the worker has stopped.
        - name: engine
          image: docker:28-dind
          restartPolicy: Always
          args: [dockerd, --host=unix:///run/engine/docker.sock]
          securityContext: {privileged: true}
          startupProbe:
            exec: {command: [docker, --host=unix:///run/engine/docker.sock, version]}
            periodSeconds: 2
            failureThreshold: 60
          resources: {requests: {cpu: "4", memory: 18Gi}}
          volumeMounts:
            - {name: socket, mountPath: /run/engine}
            - {name: images, mountPath: /var/lib/docker}
      containers:
        - name: worker
          image: gauntlet
          # The engine reports the whole node's CPUs and memory, so the pod's own share is given here.
          args: [worker, --slots=16, --memory=16GiB, --metrics=:7409]
          env:
            - {name: DOCKER_HOST, value: "unix:///run/engine/docker.sock"}
            - {name: GAUNTLET_COORDINATOR, value: "coordinator-0.coordinator:7400,coordinator-1.coordinator:7400,coordinator-2.coordinator:7400"}
            - {name: GAUNTLET_CREDENTIALS, value: /credentials/worker.pem}
          envFrom: [{secretRef: {name: gauntlet-keys, optional: true}}]
          ports: [{name: metrics, containerPort: 7409}]
          resources: {requests: {cpu: 500m, memory: 512Mi}}
          volumeMounts:
            - {name: socket, mountPath: /run/engine}
            - {name: data, mountPath: /data}
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: images, emptyDir: {}}
        - {name: data, emptyDir: {}}
        - {name: credentials, secret: {secretName: gauntlet-worker, defaultMode: 0400}}
