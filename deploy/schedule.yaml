# Schedules the pods whose schedulerName is schedlog or yunikorn. See docs/kubernetes.md.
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
  name: schedlog-scheduler
  namespace: schedlog
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedlog-scheduler
rules:
  # The UID of kube-system tells one cluster from another.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [pods, nodes, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  # Pod groups say how many pods make a gang. A cluster need not have either kind.
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch]}
  # It binds pods, reads one back after a conflict, and deletes those that it preempts.
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
  # It says why a pod waits.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # It tells a provisioner which node a volume is for.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [patch]}
  # It creates the pause pods of gangs. With --virtual-placeholders, remove this rule.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: schedlog-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: schedlog-scheduler}
subjects:
  - {kind: ServiceAccount, name: schedlog-scheduler, namespace: schedlog}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedlog-scheduler
  namespace: schedlog
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  # Kubernetes cannot limit `create` to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [schedlog], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedlog-scheduler
  namespace: schedlog
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedlog-scheduler}
subjects:
  - {kind: ServiceAccount, name: schedlog-scheduler, namespace: schedlog}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: schedlog-scheduler
  namespace: schedlog
spec:
  replicas: 1  # Each replica would have its own volume, and so its own log.
  serviceName: schedlog-scheduler
  selector:
    matchLabels: {app.kubernetes.io/name: schedlog-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: schedlog-scheduler}
    spec:
      serviceAccountName: schedlog-scheduler
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        # The writer decides. Its /healthz also fails when the disk is full, which a restart would not mend.
        - name: serve
          image: schedlog:0.2.0
          args: [serve, /var/lib/schedlog/log, "--metrics=0.0.0.0:9464"]
          ports:
            - {name: serve-metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /metrics, port: 9464}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /metrics, port: 9464}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: 9464}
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
        # The binding reports the cluster to the writer, and carries out its decisions.
        - name: kube
          image: schedlog:0.2.0
          args: [kube, /var/lib/schedlog/log, "--metrics=0.0.0.0:9465", "--key-if-present=/etc/schedlog/key/key.pem"]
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
            - {name: key, mountPath: /etc/schedlog/key, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        # A log that takes only signed requests needs this Secret. Without it, the directory is empty.
        - name: key
          secret:
            secretName: schedlog-key
            optional: true
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
