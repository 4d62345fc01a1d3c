apiVersion: v1
kind: Service
metadata: {name: coordinator}
spec:
  clusterIP: None
  # Members must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app: gauntlet-coordinator}
  ports: [{name: grpc, port: 7400}, {name: metrics, port: 7409}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: coordinator}
spec:
  serviceName: coordinator
  replicas: 3
  podManagementPolicy: Parallel
  # An updated member gets time to catch up before the next one stops.
  minReadySeconds: 30
  selector: {matchLabels: {app: gauntlet-coordinator}}
  template:
    metadata: {labels: {app: gauntlet-coordinator}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: gauntlet-coordinator}}}
      containers:
        - name: coordinator
          image: gauntlet
          command: [sh, -c]
          args:
            - |
              members=coordinator-0.coordinator:7400,coordinator-1.coordinator:7400,coordinator-2.coordinator:7400
              case $POD in *-0) start=$FIRST_START ;; esac
              exec gauntlet coordinator --listen :7400 --advertise "$POD.coordinator:7400" --metrics :7409 ${start:---join $members}
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            # Set this to "" once the cluster exists, so that coordinator-0 rejoins the cluster even if its volume is lost.
            - {name: FIRST_START, value: --bootstrap}
            - {name: GAUNTLET_CREDENTIALS, value: /credentials/coordinator.pem}
          ports: [{name: grpc, containerPort: 7400}, {name: metrics, containerPort: 7409}]
          # The kubelet's gRPC probe cannot do mutual TLS.
          readinessProbe: {httpGet: {path: /metrics, port: metrics}}
          resources: {requests: {cpu: "1", memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: credentials, secret: {secretName: gauntlet-coordinator, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: coordinator}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: gauntlet-coordinator}}
