# Four ranks, one in each pod of an indexed Job. Put in your image and command, and then:
#
#   kubectl create secret generic tutti --from-literal=token="$(openssl rand -hex 32)"
#   kubectl apply -f kubernetes.yaml
#
# The headless Service gives the pods their names, tutti-0.tutti and so on. A pod's rank is its
# JOB_COMPLETION_INDEX. Ranks wait for rank 0's name until TUTTI_TIMEOUT, so any may start first.
#
# As it stands, the job ends when a pod fails. If your program recovers from a loss, set
# TUTTI_ELASTIC to "on", restartPolicy to OnFailure and backoffLimit to the restarts that you allow.
# A pod that starts again then rejoins. kubernetes-service.yaml has a service that works that way.
apiVersion: v1
kind: Service
metadata:
  name: tutti
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: tutti
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tutti
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: tutti
      restartPolicy: Never
      containers:
        - name: rank
          image: your-image
          command: ["./demo"]
          env:
            - {name: WORLD_SIZE, value: "4"} # as completions and parallelism
            - {name: MASTER_ADDR, value: "tutti-0.tutti"}
            - {name: MASTER_PORT, value: "29500"}
            - {name: TUTTI_ELASTIC, value: "off"}
            - name: TUTTI_TOKEN
              valueFrom:
                secretKeyRef: {name: tutti, key: token}
