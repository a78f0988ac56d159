apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Namespace
    metadata: {name: training, labels: {pod-security.kubernetes.io/enforce: restricted}}
  # The pool's nodes differ so much that the scheduler, left alone, puts both servers on the large one.
  - apiVersion: v1
    kind: Node
    metadata: {name: steady-large, labels: {kubernetes.io/hostname: steady-large, pool: steady}}
    status: {allocatable: {cpu: 64, memory: 256Gi, pods: 100}}
  - apiVersion: v1
    kind: Node
    metadata: {name: steady-small, labels: {kubernetes.io/hostname: steady-small, pool: steady}}
    status: {allocatable: {cpu: 1, memory: 2Gi, pods: 100}}
  - apiVersion: v1
    kind: Node
    metadata: {name: spot, labels: {kubernetes.io/hostname: spot, pool: spot}}
    spec: {taints: [{key: spot, value: "true", effect: NoSchedule}]}
    status: {allocatable: {cpu: 4, memory: 8Gi, pods: 100}}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: runs}
    spec: {accessModes: [ReadWriteMany], capacity: {storage: 1Gi}, hostPath: {path: /mnt/runs}}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: runs, namespace: training}
    spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
