# A Jetson CSI camera, through nvargus-daemon. momentd sets `sensor-id`.
nvarguscamerasrc name=source
! video/x-raw(memory:NVMM),format=NV12
