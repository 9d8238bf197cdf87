# Records what any scheduler does in this cluster, and changes nothing. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: schedlog
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: schedlog-observer
  namespace: schedlog
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedlog-observer
rules:
  # The UID of kube-system tells one cluster from another.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [pods, nodes, namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: schedlog-observer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: schedlog-observer}
subjects:
  - {kind: ServiceAccount, name: schedlog-observer, namespace: schedlog}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: schedlog-observer
  namespace: schedlog
spec:
  replicas: 1  # Each replica would have its own volume, and so its own log.
  serviceName: schedlog-observer
  selector:
    matchLabels: {app.kubernetes.io/name: schedlog-observer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: schedlog-observer}
    spec:
      serviceAccountName: schedlog-observer
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kube
          image: schedlog:0.2.0
          args: [kube, /var/lib/schedlog/log, --observe, "--metrics=0.0.0.0:9465"]
          ports:
            - {name: kube-metrics, containerPort: 9465}
          startupProbe:
            httpGet: {path: /healthz, port: 9465}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: 9465}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: 9465}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/schedlog}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
