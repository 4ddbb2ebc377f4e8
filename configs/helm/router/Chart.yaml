apiVersion: v2
name: router
description: An Apollo Federation gateway
type: application
version: 0.2.0
appVersion: 0.2.0
