# An elastic service of four ranks, one in each pod of a StatefulSet; see docs/services.md. Put in
# your image, which needs the tutti command too, and your command, and then:
#
#   kubectl create secret generic tutti --from-literal=token="$(openssl rand -hex 32)"
#   kubectl apply -f kubernetes-service.yaml
#
# The label that gives a pod its rank needs Kubernetes 1.28 or later.
apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a pod needs its name before it can join, and so become ready
  selector:
    app: server
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: server}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: server
spec:
  serviceName: server
  replicas: 4
  podManagementPolicy: Parallel # the first start needs all ranks at once
  minReadySeconds: 10 # time for a new pod to get its state, before an update replaces the next
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      containers:
        - name: rank
          image: your-image
          command: ["./server"]
          env:
            - {name: TUTTI_ELASTIC, value: "on"}
            - {name: WORLD_SIZE, value: "4"} # as replicas
            - {name: MASTER_ADDR, value: "server-0.server"}
            - {name: MASTER_PORT, value: "29500"}
            - name: RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - name: TUTTI_TOKEN
              valueFrom:
                secretKeyRef: {name: tutti, key: token}
          # The doctor fails until the process has joined, which may take all of TUTTI_TIMEOUT.
          startupProbe:
            exec: {command: [tutti, doctor, "1"]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          # A long wait must not fail this probe, which would restart the ranks that wait and not the
          # one that hangs. They evict that rank after twice TUTTI_TIMEOUT, and its probe then fails.
          livenessProbe:
            exec: {command: [tutti, doctor, --max-wait=1000000, "1"]}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
