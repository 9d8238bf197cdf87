# Services have a guarantee and batch work has a ceiling. root.default takes whatever names no queue.
partitions:
  - name: default
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: services
            resources:
              guaranteed: {vcore: 4}
          - name: batch
            resources:
              max: {vcore: 6}
          - name: default
