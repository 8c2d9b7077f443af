<!-- A motor pushes a block along a table. The program sets the block's mass and friction. -->
<mujoco model="push">
  <option timestep="0.002" integrator="implicitfast" cone="elliptic"/>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <light pos="1 0 2"/>
    <geom name="table" type="plane" pos="1 0 0" size="1.2 0.4 0.1"/>
    <body name="pusher" pos="-0.07 0 0.015">
      <joint name="rail" type="slide" axis="1 0 0"/>
      <geom name="pusher" type="sphere" size="0.01" mass="0.3" rgba="0.8 0.4 0 1"/>
    </body>
    <body name="block" pos="0 0 0.015">
      <joint name="along" type="slide" axis="1 0 0"/>
      <joint name="up" type="slide" axis="0 0 1"/>
      <joint name="pitch" type="hinge" axis="0 1 0"/>
      <geom name="block" type="box" size="0.06 0.04 0.015" mass="1" rgba="0 0.45 0.7 1"/>
    </body>
  </worldbody>
  <contact>
    <pair name="sliding" geom1="table" geom2="block" condim="3"/>
    <pair geom1="pusher" geom2="block" condim="1" solref="0.005 1"/>
  </contact>
  <actuator>
    <motor joint="rail"/>
  </actuator>
</mujoco>
